#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <string>

// What each system does its own way. The folders beside this file implement it, with system.h, console.h, thread.h and
// part of file.h. src/platform.cmake says which folders a build takes.
namespace coppice::platform {

// Zeroed and page-aligned, on huge pages where the size and the system allow. Null if there is no room.
std::byte* map_pages(size_t size);
void unmap_pages(std::byte* start, size_t size);
// Has all threads share one heap, so that what one frees is of use to the next. Call it before any is started.
void use_one_heap();
// Gives the heap's unused pages back to the system.
void return_free_memory();
// The same for the pages of code that LLVM has touched. Mesa loads it just to list its devices, and it is never
// unloaded.
void return_llvm_pages();
// For the calling thread.
void prefer_fast_cores();

int64_t process_id();
std::tm local_time(std::time_t time);
// In UTF-8, and empty if it is unset.
std::string variable(const char* name);
// For a library that is yet to be loaded. A variable that is set stays as it is.
void set_default_variable(const char* name, const char* value);

// Where a user's programs keep their data, and what they can make again. Empty if there is no such place.
std::filesystem::path data_folder();
std::filesystem::path cache_folder();
// Only its owner may then enter it.
void make_private(const std::filesystem::path& folder);
// The file of trusted certificates. Empty where libcurl asks the system itself.
std::string certificates_file();

extern const char* const kBlasLibrary;
extern const char* const kBlasAdvice;  // How to get it.
// Loads the library for good. Null if that fails, or it has no such function.
void* library_function(const char* library, const char* name);

// Whether a listener must ask to reuse its address, to start again at once. On Windows that lets others take its port.
extern const bool kListenerReusesAddress;
// Whether the other end of a connected TCP socket is on this machine and belongs to this process's user. False if the
// system cannot tell.
bool is_own_users_connection(int socket);
// Two sockets that are connected to each other, never block and are not inherited. Throws kIo.
std::array<int, 2> socket_pair();
// Does nothing if the socket is full, or its reader has gone.
void send_byte(int socket);
void close_socket(int socket);

// Other processors have none of them.
struct ArmFeatures {
  bool dot_product = false;
  bool int8_matrix = false;
  bool matrix_is_faster = true;  // Than dot products, for the same work.
};
ArmFeatures arm_features();

}  // namespace coppice::platform
