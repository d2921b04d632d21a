# find_package(rocprofiler-systems [COMPONENTS causal-api user dl common-api])
#
# rocprofiler-systems::rocprofiler-systems links every requested component, or causal-api if none was named.
# Each component is also rocprofiler-systems::rocprofiler-systems-<component>-library.

# The real path, because /lib is often a link to /usr/lib.
get_filename_component(rocprofiler-systems_ROOT_DIR "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(rocprofiler-systems_ROOT_DIR "${rocprofiler-systems_ROOT_DIR}/../../.." ABSOLUTE)
set(rocprofiler-systems_INCLUDE_DIR "${rocprofiler-systems_ROOT_DIR}/include")
set(rocprofiler-systems_LIB_DIR "${rocprofiler-systems_ROOT_DIR}/lib")
set(rocprofiler-systems_LIBRARIES rocprofiler-systems::rocprofiler-systems)

set(_rocprofsys_all rocprofiler-systems::rocprofiler-systems)
set(_rocprofsys_headers ${_rocprofsys_all}-common-api-library)

if(NOT TARGET ${_rocprofsys_all})
  add_library(${_rocprofsys_all} INTERFACE IMPORTED)
  add_library(${_rocprofsys_headers} INTERFACE IMPORTED)
  set_target_properties(${_rocprofsys_headers} PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${rocprofiler-systems_INCLUDE_DIR}")
  # Marks go inside the program, which then starts anywhere.
  foreach(_rocprofsys_component causal-api user)
    add_library(${_rocprofsys_all}-${_rocprofsys_component}-library STATIC IMPORTED)
    set_target_properties(${_rocprofsys_all}-${_rocprofsys_component}-library PROPERTIES
      IMPORTED_LOCATION "${rocprofiler-systems_LIB_DIR}/librocprof-sys-marks.a"
      INTERFACE_LINK_LIBRARIES ${_rocprofsys_headers})
  endforeach()
  add_library(${_rocprofsys_all}-dl-library SHARED IMPORTED)
  set_target_properties(${_rocprofsys_all}-dl-library PROPERTIES
    IMPORTED_LOCATION "${rocprofiler-systems_LIB_DIR}/librocprof-sys-dl.so.1"
    IMPORTED_SONAME librocprof-sys-dl.so.1
    INTERFACE_LINK_LIBRARIES ${_rocprofsys_headers})
endif()

set(_rocprofsys_wanted ${rocprofiler-systems_FIND_COMPONENTS})
if(NOT _rocprofsys_wanted)
  set(_rocprofsys_wanted causal-api)
endif()

foreach(_rocprofsys_component IN LISTS _rocprofsys_wanted)
  string(REGEX REPLACE "^rocprofiler-systems-|-library$" "" _rocprofsys_target "${_rocprofsys_component}")
  set(_rocprofsys_target ${_rocprofsys_all}-${_rocprofsys_target}-library)
  if(TARGET ${_rocprofsys_target})
    set(rocprofiler-systems_${_rocprofsys_component}_FOUND TRUE)
    set_property(TARGET ${_rocprofsys_all} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${_rocprofsys_target})
  else()
    set(rocprofiler-systems_${_rocprofsys_component}_FOUND FALSE)
    if(rocprofiler-systems_FIND_REQUIRED_${_rocprofsys_component})
      set(rocprofiler-systems_FOUND FALSE)
      set(rocprofiler-systems_NOT_FOUND_MESSAGE
        "There is no component \"${_rocprofsys_component}\". Choose from causal-api, user, dl and common-api.")
    endif()
  endif()
endforeach()

unset(_rocprofsys_all)
unset(_rocprofsys_component)
unset(_rocprofsys_headers)
unset(_rocprofsys_target)
unset(_rocprofsys_wanted)
