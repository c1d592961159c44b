cmake_minimum_required(VERSION 3.16)
project(leo_ros)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(action_msgs REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

file(GLOB interfaces RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
  msg/*.msg srv/*.srv action/*.action)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces}
  DEPENDENCIES action_msgs builtin_interfaces geometry_msgs std_msgs)

# The call above has installed a Python package of this name, and a second
# ament_python_install_package would clash with it. The sources are laid over it instead.
ament_get_python_install_dir(python_dir)
install(DIRECTORY leo_ros/ DESTINATION ${python_dir}/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE PATTERN *.pyc EXCLUDE)
install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE PATTERN *.pyc EXCLUDE)

# Each executable keeps the interpreter of the build, and so its virtual environment.
function(add_program name module)
  file(WRITE ${PROJECT_BINARY_DIR}/scripts/${name} "#!${Python3_EXECUTABLE}\n"
    "${ARGN}from leo_ros.${module} import main\n\nraise SystemExit(main())\n")
  file(COPY ${PROJECT_BINARY_DIR}/scripts/${name} DESTINATION ${PROJECT_BINARY_DIR}/programs
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
    GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/programs/${name} DESTINATION lib/${PROJECT_NAME})
endfunction()

add_program(leo cli.main)
foreach(node agent drive house moveit_arm panda perception player simulator)
  # Or a Ctrl-C during the imports would print a traceback.
  add_program(${node} nodes.${node} "import signal\nsignal.signal(signal.SIGINT, signal.SIG_DFL)\n")
endforeach()

# For `colcon test`: what needs no model. `./leo test` runs everything.
if(BUILD_TESTING)
  add_test(NAME pytest WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${Python3_EXECUTABLE} -B -m pytest -p no:cacheprovider
      --junit-xml=${PROJECT_BINARY_DIR}/test_results/${PROJECT_NAME}/pytest.xunit.xml
      test/test_description.py test/test_messages.py test/test_tf2.py test/test_launch_file.py
      -k "not two_robots")
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
