#!/bin/sh
exec "$(dirname "$0")/coppice" app
