<mujoco model="ball-in-cup">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>
  <default>
    <geom type="capsule" contype="0" conaffinity="0" solref="0.008 1"/>
    <joint axis="0 -1 0" armature="0.02"/>
    <position ctrlrange="-0.6 0.6" kp="150" kv="6" forcerange="-8 8"/>
    <default class="cup">
      <geom size="0.005" conaffinity="1" mass="0.01"/>
    </default>
  </default>
  <worldbody>
    <body name="upper_arm" pos="0 0 1" gravcomp="1">
      <joint name="shoulder"/>
      <geom name="upper_arm" fromto="0 0 0 0 0 -0.4" size="0.02" mass="0.5"/>
      <body name="forearm" pos="0 0 -0.4" gravcomp="1">
        <joint name="elbow"/>
        <geom name="forearm" fromto="0 0 0 0.4 0 0" size="0.015" mass="0.3"/>
        <geom name="base" class="cup" fromto="0.375 0 0 0.425 0 0"/>
        <geom name="near_wall" class="cup" fromto="0.375 0 0 0.36 0 0.07"/>
        <geom name="far_wall" class="cup" fromto="0.425 0 0 0.44 0 0.07"/>
        <site name="knot" pos="0.4 0 -0.005"/>
        <site name="cup" pos="0.4 0 0.03"/>
      </body>
    </body>
    <!-- The ball is let go a little above where the rope catches it. -->
    <body name="ball" pos="0.4 0 0.325">
      <joint name="ball_x" type="slide" axis="1 0 0" armature="0" damping="0.002"/>
      <joint name="ball_z" type="slide" axis="0 0 1" armature="0" damping="0.002"/>
      <geom name="ball" type="sphere" size="0.02" mass="0.025" contype="1"/>
      <site name="ball"/>
    </body>
  </worldbody>
  <tendon>
    <spatial name="rope" range="0 0.3" width="0.001" solreflimit="0.008 1">
      <site site="knot"/>
      <site site="ball"/>
    </spatial>
  </tendon>
  <actuator>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
  </actuator>
</mujoco>
