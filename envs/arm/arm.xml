<!-- A desktop arm with five hobby servos, about 0.45 m long. All joints at 0 point it straight up. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast"/>

  <default>
    <joint axis="0 1 0" damping="0.5" armature="0.025" frictionloss="0.04"/>
    <position kp="16" forcerange="-2.9 2.9" inheritrange="1"/>
    <geom type="capsule" rgba="0.9 0.6 0.15 1"/>
    <default class="servo">
      <geom type="box" size="0.012 0.018 0.022" mass="0.055" rgba="0.15 0.15 0.15 1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0 -0.5 1.5" dir="0 0.3 -1"/>
    <geom name="table" type="plane" size="0.6 0.6 0.05" rgba="0.8 0.8 0.8 1"/>
    <geom name="base" type="cylinder" size="0.045 0.02" pos="0 0 0.02" contype="0" conaffinity="0"/>
    <body name="turret" pos="0 0 0.04">
      <joint name="pan" axis="0 0 1" range="-1.9 1.9"/>
      <geom name="turret" fromto="0 0 0.025 0 0 0.05" size="0.018" mass="0.04"/>
      <geom name="shoulder_servo" class="servo" pos="0 0 0.06"/>
      <body name="upper_arm" pos="0 0 0.06">
        <joint name="shoulder" range="-1.6 1.6"/>
        <geom name="upper_arm" fromto="0 0 0 0 0 0.13" size="0.012" mass="0.045"/>
        <geom name="elbow_servo" class="servo" pos="0 0 0.12"/>
        <body name="forearm" pos="0 0 0.13">
          <joint name="elbow" range="-2.4 2.4"/>
          <geom name="forearm" fromto="0 0 0 0 0 0.13" size="0.011" mass="0.045"/>
          <geom name="wrist_servo" class="servo" pos="0 0 0.11"/>
          <body name="hand" pos="0 0 0.13">
            <joint name="wrist" range="-1.7 1.7"/>
            <geom name="roll_servo" class="servo" pos="0 0 0.035"/>
            <body name="tool" pos="0 0 0.06">
              <joint name="roll" axis="0 0 1" range="-2.7 2.7"/>
              <geom name="tool" fromto="0 0 0.008 0.015 0 0.07" size="0.007" mass="0.05"/>
              <site name="tip" pos="0.015 0 0.07" size="0.008" rgba="0.8 0.1 0.1 1"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="pan" joint="pan"/>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
    <position name="wrist" joint="wrist"/>
    <position name="roll" joint="roll"/>
  </actuator>

  <keyframe>
    <key name="ready" qpos="0 0.1 1.3 0.6 0" ctrl="0 0.1 1.3 0.6 0"/>
  </keyframe>
</mujoco>
