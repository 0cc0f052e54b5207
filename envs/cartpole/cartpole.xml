<mujoco model="cartpole">
  <option timestep="0.01" integrator="implicitfast">
    <flag contact="disable"/>
  </option>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <geom name="rail" type="capsule" fromto="-0.25 0 0 0.25 0 0" size="0.008"/>
    <body name="cart">
      <joint name="cart" type="slide" axis="1 0 0" damping="1"/>
      <geom name="cart" type="box" size="0.05 0.03 0.025" mass="0.7"/>
      <body name="pole" pos="0 -0.04 0">
        <joint name="pole" axis="0 -1 0" damping="0.0005"/>
        <!-- A thin rod. env.py ties its centre and inertia to pole_length. -->
        <inertial pos="0 0 -0.17" mass="0.125" diaginertia="0.0012042 0.0012042 0.000002"/>
        <geom name="pole" type="capsule" fromto="0 0 0 0 0 -0.34" size="0.006"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <!-- A geared DC motor: newtons per volt, less its back-EMF. -->
    <general name="voltage" joint="cart" ctrlrange="-8 8" gainprm="1.7"
             biastype="affine" biasprm="0 0 -7.5"/>
  </actuator>
</mujoco>
