<?xml version="1.0" encoding="UTF-8"?>
<!--
  What each node of leo_ros may do in a secured graph; see docs/security.md.
  Names without a slash in front are relative to "ns". "~/*" are a node's parameter services.
  Replace camera/*, cmd_vel, odom and navigate_to_pose if yours have other names.
-->
<policy version="0.2.0">
  <enclaves>
    <enclave path="/leo/perception">
      <profiles>
        <profile ns="/" node="leo_perception">
          <topics publish="ALLOW">
            <topic>/rosout</topic>
            <topic>/parameter_events</topic>
            <topic>/diagnostics</topic>
            <topic>leo/scene</topic>
            <topic>leo/occupancy</topic>
            <topic>leo/obstacle_heights</topic>
            <topic>leo/markers</topic>
            <topic>leo/overlay</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>/clock</topic>
            <topic>/tf</topic>
            <topic>/tf_static</topic>
            <topic>camera/*</topic>
            <topic>leo/arm/state</topic>
          </topics>
          <services reply="ALLOW">
            <service>~/*</service>
            <service>leo/parts</service>
            <service>leo/reset</service>
            <service>leo/save_map</service>
            <service>leo/load_map</service>
          </services>
        </profile>
      </profiles>
    </enclave>
    <enclave path="/leo/agent">
      <profiles>
        <profile ns="/" node="leo_agent">
          <topics publish="ALLOW">
            <topic>/rosout</topic>
            <topic>/parameter_events</topic>
            <topic>/diagnostics</topic>
            <topic>leo/part_markers</topic>
            <topic>leo/pick_pose</topic>
            <topic>leo/place_pose</topic>
            <topic>leo/route</topic>
            <topic>leo/arm/heartbeat</topic>
            <topic>leo/base/command</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>/clock</topic>
            <topic>/tf</topic>
            <topic>/tf_static</topic>
            <topic>leo/scene</topic>
            <topic>leo/obstacle_heights</topic>
            <topic>leo/arm/state</topic>
            <topic>leo/base/state</topic>
          </topics>
          <services reply="ALLOW">
            <service>~/*</service>
            <service>leo/ask</service>
            <service>leo/ground_part</service>
            <service>leo/put_back</service>
          </services>
          <services request="ALLOW">
            <service>leo/parts</service>
            <service>leo/arm/command</service>
            <service>leo/base/claim</service>
          </services>
          <actions execute="ALLOW">
            <action>leo/manipulate</action>
            <action>leo/navigate</action>
          </actions>
        </profile>
      </profiles>
    </enclave>
    <enclave path="/leo/drive">
      <profiles>
        <profile ns="/" node="leo_base">
          <topics publish="ALLOW">
            <topic>/rosout</topic>
            <topic>/parameter_events</topic>
            <topic>/diagnostics</topic>
            <topic>cmd_vel</topic>
            <topic>leo/base/state</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>/clock</topic>
            <topic>/tf</topic>
            <topic>/tf_static</topic>
            <topic>camera/*</topic>
            <topic>odom</topic>
            <topic>leo/arm/state</topic>
            <topic>leo/base/command</topic>
          </topics>
          <services reply="ALLOW">
            <service>~/*</service>
            <service>leo/stop</service>
            <service>leo/resume</service>
            <service>leo/base/claim</service>
          </services>
          <services request="ALLOW">
            <service>leo/arm/stop</service>
            <service>leo/arm/resume</service>
          </services>
          <actions call="ALLOW">
            <action>navigate_to_pose</action>
          </actions>
        </profile>
      </profiles>
    </enclave>
    <enclave path="/leo/moveit_arm">
      <profiles>
        <profile ns="/" node="leo_moveit_arm">
          <topics publish="ALLOW">
            <topic>/rosout</topic>
            <topic>/parameter_events</topic>
            <topic>/diagnostics</topic>
            <topic>leo/held</topic>
            <topic>leo/arm/state</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>/clock</topic>
            <topic>leo/arm/heartbeat</topic>
            <topic>leo/base/state</topic>
          </topics>
          <services reply="ALLOW">
            <service>~/*</service>
            <service>leo/stop</service>
            <service>leo/resume</service>
            <service>leo/arm/stop</service>
            <service>leo/arm/resume</service>
            <service>leo/arm/command</service>
          </services>
        </profile>
      </profiles>
    </enclave>
    <enclave path="/leo/operator">
      <profiles>
        <profile ns="/" node="leo_client">
          <topics publish="ALLOW">
            <topic>/rosout</topic>
            <topic>/parameter_events</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>/clock</topic>
            <topic>/diagnostics</topic>
            <topic>/tf</topic>
            <topic>/tf_static</topic>
            <topic>leo/scene</topic>
            <topic>leo/occupancy</topic>
            <topic>leo/markers</topic>
            <topic>leo/overlay</topic>
            <topic>leo/part_markers</topic>
            <topic>leo/pick_pose</topic>
            <topic>leo/place_pose</topic>
            <topic>leo/route</topic>
            <topic>leo/held</topic>
          </topics>
          <services reply="ALLOW">
            <service>~/*</service>
          </services>
          <services request="ALLOW">
            <service>leo/ask</service>
            <service>leo/ground_part</service>
            <service>leo/put_back</service>
            <service>leo/stop</service>
            <service>leo/resume</service>
            <service>leo/arm/stop</service>
            <service>leo/arm/resume</service>
            <service>leo/reset</service>
            <service>leo/save_map</service>
            <service>leo/load_map</service>
          </services>
          <actions call="ALLOW">
            <action>leo/manipulate</action>
            <action>leo/navigate</action>
          </actions>
        </profile>
        <profile ns="/" node="_ros2cli_*">
          <services reply="ALLOW">
            <service>~/*</service>
          </services>
        </profile>
        <profile ns="/" node="rviz*">
          <topics subscribe="ALLOW">
            <topic>/parameter_events</topic>
          </topics>
          <services reply="ALLOW">
            <service>~/*</service>
          </services>
        </profile>
      </profiles>
    </enclave>
  </enclaves>
</policy>
