<!-- twin.py fills in the values in braces. -->
<mujoco model="furuta">
  <compiler angle="radian"/>
  <option integrator="RK4" gravity="0 0 -{gravity}">
    <flag contact="disable" autoreset="disable"/>
  </option>
  <worldbody>
    <body name="arm">
      <joint name="arm" axis="0 0 1" range="-2.35 2.35" damping="{arm_damping}"
             stiffness="{cable_stiffness}" springref="{cable_rest}"/>
      <inertial pos="0 0 0" mass="{arm_mass}" diaginertia="{arm_inertia} {arm_inertia} {arm_inertia}"/>
      <body name="pole" pos="{arm_length} 0 0">
        <joint name="pole" axis="1 0 0" damping="{pole_damping}"/>
        <inertial pos="0 0 -{pole_centre}" mass="{pole_mass}"
                  diaginertia="{pole_inertia} {pole_inertia} 1e-12"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <general name="motor" joint="arm" gainprm="{torque_per_volt}"
             biastype="affine" biasprm="0 0 -{back_emf}"/>
  </actuator>
</mujoco>
