# What `cmake --install` and the Debian package hold.
include(CMakePackageConfigHelpers)

if(COPPICE_PROGRAM)
  install(TARGETS coppice)
endif()
install(TARGETS coppice_library EXPORT coppice)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/coppice TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

set(config ${CMAKE_INSTALL_LIBDIR}/cmake/coppice)
install(EXPORT coppice NAMESPACE coppice:: DESTINATION ${config} FILE coppice-config.cmake)
write_basic_package_version_file(coppice-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/coppice-config-version.cmake DESTINATION ${config})

# Its paths are relative, since the prefix may be chosen as late as the install.
file(RELATIVE_PATH includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(coppice.pc.in coppice.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/coppice.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The program writes its own completions, so one that is built for another machine installs none.
if(COPPICE_PROGRAM AND NOT CMAKE_CROSSCOMPILING AND NOT WIN32)
  install(CODE "set(program \"$<TARGET_FILE:coppice>\")\nset(data \"${CMAKE_INSTALL_DATADIR}\")
                set(scratch \"${CMAKE_CURRENT_BINARY_DIR}\")")
  install(SCRIPT install_completions.cmake)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The Coppice authors")
set(CPACK_PACKAGE_DESCRIPTION "It checks a tree of drafted tokens in each pass, and streams experts from disk.
This package has the coppice command, and the library with its C and C++ headers.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libopenblas0-pthread, libvulkan1") # Calibration and Vulkan load them.
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/triggers)
include(CPack)
