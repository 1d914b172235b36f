# autotune_add_kernel(<target> SPACE <file or bundled name>
#                     [NAME <name>] [SIZES <n=1024,4096>...] [DEFINES <NAME=VALUE>...] [DEVICE <part of a name>]
#                     [VERIFY_SIZES <n=1000,5000>...] [TRIALS <count>] [LOCK <file>]
#                     [OPTIONS <more options for `autotune build`>...])
#
# Builds <name>_tuned.h before <target>, and puts it on the target's include path. Paths are relative to the current
# source folder. NAME is by default the space file's; LOCK is autotune.lock in the project's source folder.

include_guard(GLOBAL)
cmake_policy(VERSION 3.20...3.25) # depfiles for every Makefile and Ninja generator

find_program(AUTOTUNE_EXECUTABLE autotune REQUIRED DOC "The autotune command")
option(AUTOTUNE_LOCKED "Never tune: build from the lock file, and fail if it is stale" OFF)

function(autotune_add_kernel target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SPACE;NAME;DEVICE;TRIALS;LOCK" "SIZES;VERIFY_SIZES;DEFINES;OPTIONS")
  if(NOT TARGET "${target}" OR NOT DEFINED arg_SPACE OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "autotune_add_kernel(${ARGV}): write autotune_add_kernel(<an existing target> SPACE <file>), "
                        "then any of NAME, SIZES, VERIFY_SIZES, DEFINES, DEVICE, TRIALS, LOCK and OPTIONS")
  endif()
  if(NOT DEFINED arg_NAME)
    cmake_path(GET arg_SPACE STEM LAST_ONLY arg_NAME)
  endif()
  if(NOT DEFINED arg_LOCK)
    set(arg_LOCK "${PROJECT_SOURCE_DIR}/autotune.lock")
  endif()
  # CMake reads a depfile's relative paths from the build folder, so every path is made absolute.
  cmake_path(ABSOLUTE_PATH arg_LOCK NORMALIZE)
  cmake_path(HAS_EXTENSION arg_SPACE is_file)
  if(is_file)
    cmake_path(ABSOLUTE_PATH arg_SPACE NORMALIZE)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/autotune/${target}")
  string(MAKE_C_IDENTIFIER "${arg_NAME}" name)
  set(header "${folder}/${name}_tuned.h")
  list(TRANSFORM arg_SIZES PREPEND "--size=")
  list(TRANSFORM arg_VERIFY_SIZES PREPEND "--verify-size=")
  list(TRANSFORM arg_DEFINES PREPEND "--define=")
  set(options ${arg_SIZES} ${arg_VERIFY_SIZES} ${arg_DEFINES})
  if(DEFINED arg_DEVICE)
    list(APPEND options "--device=${arg_DEVICE}")
  endif()
  if(DEFINED arg_TRIALS)
    list(APPEND options "--trials=${arg_TRIALS}")
  endif()
  if(AUTOTUNE_LOCKED)
    list(APPEND options --locked)
  endif()

  add_custom_command(
    OUTPUT "${header}"
    COMMAND "${AUTOTUNE_EXECUTABLE}" build "${arg_SPACE}" --output "${header}" --depfile "${header}.d"
            "--name=${arg_NAME}" --lock "${arg_LOCK}" --db "${CMAKE_BINARY_DIR}/autotune/studies.db"
            ${options} ${arg_OPTIONS}
    DEPFILE "${header}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Bringing ${name}_tuned.h up to date"
    USES_TERMINAL
    VERBATIM)
  # A target of its own, since a custom command reaches only the targets of its own folder.
  add_custom_target("${target}_autotune_${name}" DEPENDS "${header}")
  add_dependencies("${target}" "${target}_autotune_${name}")
  target_include_directories("${target}" PRIVATE "${folder}")
endfunction()
