<!-- A made-up quadruped of 12 kg, with legs of 0.4 m and a box on its back. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.002"/>
  <default>
    <joint axis="0 1 0" armature="0.012" damping="0.3" frictionloss="0.15"/>
    <geom type="capsule" rgba="0.3 0.35 0.4 1"/>
    <motor ctrlrange="-24 24"/>
    <default class="roll"><joint axis="1 0 0" range="-0.9 0.9"/></default>
    <default class="pitch"><joint range="-1 2.8"/></default>
    <default class="knee"><joint range="-2.7 -0.6"/></default>
    <default class="hip"><geom size="0.04" mass="0.6"/></default>
    <default class="thigh"><geom fromto="0 0 0 0 0 -0.2" size="0.02" mass="0.7" rgba="0.85 0.5 0.15 1"/></default>
    <default class="shank"><geom fromto="0 0 0 0 0 -0.17" size="0.012" mass="0.16"/></default>
    <default class="foot"><geom type="sphere" pos="0 0 -0.2" size="0.022" mass="0.04" rgba="0.1 0.1 0.1 1"/></default>
  </default>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" width="64" height="64" rgb1="0.8 0.8 0.8" rgb2="0.92 0.92 0.92"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="2 2"/>
  </asset>
  <worldbody>
    <light directional="true" pos="0 0 3" dir="-0.3 0.3 -1"/>
    <!-- With its priority, the floor's friction and softness are those of every contact. -->
    <geom name="floor" type="plane" size="0 0 0.05" priority="1" friction="0.9" material="tiles" rgba="1 1 1 1"/>
    <body name="trunk" pos="0 0 0.45">
      <freejoint name="base"/>
      <geom name="trunk" type="box" size="0.2 0.055 0.05" mass="5.5" rgba="0.85 0.5 0.15 1"/>
      <body name="payload" pos="0 0 0.08">
        <geom name="payload" type="box" size="0.08 0.05 0.03" mass="0.5"/>
      </body>
      <body name="front_left_hip" pos="0.18 0.06 0">
        <joint name="front_left_roll" class="roll"/>
        <geom class="hip" fromto="0 0 0 0 0.04 0"/>
        <body name="front_left_thigh" pos="0 0.08 0">
          <joint name="front_left_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="front_left_shank" pos="0 0 -0.2">
            <joint name="front_left_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="front_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.18 -0.06 0">
        <joint name="front_right_roll" class="roll"/>
        <geom class="hip" fromto="0 0 0 0 -0.04 0"/>
        <body name="front_right_thigh" pos="0 -0.08 0">
          <joint name="front_right_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="front_right_shank" pos="0 0 -0.2">
            <joint name="front_right_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="front_right_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_left_hip" pos="-0.18 0.06 0">
        <joint name="rear_left_roll" class="roll"/>
        <geom class="hip" fromto="0 0 0 0 0.04 0"/>
        <body name="rear_left_thigh" pos="0 0.08 0">
          <joint name="rear_left_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="rear_left_shank" pos="0 0 -0.2">
            <joint name="rear_left_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="rear_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_right_hip" pos="-0.18 -0.06 0">
        <joint name="rear_right_roll" class="roll"/>
        <geom class="hip" fromto="0 0 0 0 -0.04 0"/>
        <body name="rear_right_thigh" pos="0 -0.08 0">
          <joint name="rear_right_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="rear_right_shank" pos="0 0 -0.2">
            <joint name="rear_right_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="rear_right_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="front_left_roll" joint="front_left_roll"/>
    <motor name="front_left_pitch" joint="front_left_pitch"/>
    <motor name="front_left_knee" joint="front_left_knee"/>
    <motor name="front_right_roll" joint="front_right_roll"/>
    <motor name="front_right_pitch" joint="front_right_pitch"/>
    <motor name="front_right_knee" joint="front_right_knee"/>
    <motor name="rear_left_roll" joint="rear_left_roll"/>
    <motor name="rear_left_pitch" joint="rear_left_pitch"/>
    <motor name="rear_left_knee" joint="rear_left_knee"/>
    <motor name="rear_right_roll" joint="rear_right_roll"/>
    <motor name="rear_right_pitch" joint="rear_right_pitch"/>
    <motor name="rear_right_knee" joint="rear_right_knee"/>
  </actuator>
  <keyframe>
    <key name="stand" qpos="0 0 0.31 1 0 0 0  0 0.9 -1.55  0 0.9 -1.55  0 0.9 -1.55  0 0.9 -1.55"/>
  </keyframe>
</mujoco>
