"""Random kinematic trees with everything that a kernel is said to handle."""

import numpy as np

from sim2real import Action, Env, Mjcf

FRAME_SENSORS = "framepos framequat framexaxis frameyaxis framezaxis framelinvel frameangvel"
SITE_SENSORS = "gyro velocimeter accelerometer magnetometer touch"


class Builder:
    def __init__(self, seed, bodies, floor, ropes):
        self.rng, self.floor, self.ropes = np.random.default_rng(seed), floor, ropes
        self.count, self.scalars, self.balls, self.frees = bodies, [], [], []

    def numbers(self, low, high, n=1):
        return " ".join(f"{x:.5g}" for x in self.rng.uniform(low, high, n))

    def maybe(self, text, chance=0.5):
        return text if self.rng.random() < chance else ""

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def pose(self, reach):
        turn = self.maybe(f'quat="{self.numbers(-1, 1, 4)}"', 0.7)
        return f'pos="{self.numbers(-reach, reach, 3)}" {turn}'

    def softness(self, suffix=""):
        solref = self.pick([f"{self.numbers(0.001, 0.05)} {self.numbers(0.5, 1.5)}", "-2000 -80"])
        shape = f"{self.numbers(0.01, 0.3)} {self.numbers(0.2, 0.8)} {self.pick([1, 2, 2.5])}"
        solimp = f"{self.numbers(0.5, 0.9)} {self.numbers(0.9, 0.99)} {shape}"
        return self.maybe(f'solref{suffix}="{solref}" solimp{suffix}="{solimp}"')

    def joint(self, name, kind):
        {"ball": self.balls, "free": self.frees}.get(kind, self.scalars).append(name)
        if kind == "free":
            return f'<freejoint name="{name}"/>'
        axis = self.pick(["0 0 1", "0 -1 0", self.numbers(-1, 1, 3)])
        ends = "0 0.5" if kind == "ball" else f"{self.numbers(-0.4, -0.1)} {self.numbers(0.1, 0.4)}"
        parts = [
            f'pos="{self.numbers(-0.1, 0.1, 3)}"',
            f'damping="{self.numbers(0, 0.5)}"',
            f'stiffness="{self.numbers(0, 5)}"',
            f'frictionloss="{self.numbers(0, 0.3)}" {self.softness("friction")}',
            f'range="{ends}" margin="0.01" {self.softness("limit")}',
            'actuatorgravcomp="true"',
        ]
        if kind != "ball":
            parts += [f'ref="{self.numbers(-0.1, 0.1)}"', 'springref="0.2"']
            parts += ['actuatorfrcrange="-0.5 0.8"']
        chosen = " ".join([f'armature="{self.numbers(0.01, 0.05)}"', *map(self.maybe, parts)])
        return f'<joint name="{name}" type="{kind}" axis="{axis}" {chosen}/>'

    def body(self, index, children, root):
        # A free body is never alone, since implicitfast treats such a one in a way of its own.
        layouts = [["hinge"], ["hinge"], ["slide"], ["ball"], ["slide", "hinge"], ["hinge"] * 2]
        jointless = [[]] if index > 1 and not root else []
        free = [["free"]] * 3 if index == 0 and children[0] else []
        kinds = self.pick(layouts + jointless + free)
        shape = self.pick(["sphere", "capsule", "box"])
        contact = (
            f'condim="{self.pick([1, 3, 3, 4, 6])}" priority="{self.pick([0, 1])}" margin="0.002" '
            f'friction="{self.numbers(0.3, 1.2)} 0.02 0.01" {self.softness()}'
        )
        inner = [self.joint(f"j{index}_{k}", kind) for k, kind in enumerate(kinds)]
        inner += [
            f'<geom name="g{index}" type="{shape}" size="{self.numbers(0.04, 0.1, 3)}" '
            f'{self.pose(0.1)} contype="1" conaffinity="0" {contact}/>',
            f'<site name="s{index}" type="{self.pick(["sphere", "box"])}" size="0.12 0.1 0.2" '
            f"{self.pose(0.1)}/>",
            *(self.body(child, children, False) for child in children[index]),
        ]
        lift = self.maybe(f'gravcomp="{self.numbers(0.2, 1.5)}"', 0.3)
        return f'<body name="b{index}" {self.pose(0.2)} {lift}>{"".join(inner)}</body>'

    def actuator(self, index, on):
        dynamics = self.pick(["none", "none", "integrator", "filter", "filterexact"])
        parts = [
            f'gaintype="affine" gainprm="{self.numbers(0.5, 2)} {self.numbers(-0.3, 0, 2)}"',
            f'biastype="affine" biasprm="{self.numbers(-2, 0, 3)}"',
            'forcerange="-0.7 0.9"',
        ]
        if dynamics != "none":
            parts += ['actrange="-0.3 0.3"', 'actearly="true"']
        return (
            f'<general name="a{index}" {on} ctrlrange="-0.8 0.8" dyntype="{dynamics}" '
            f"dynprm='0.03' {' '.join(map(self.maybe, parts))}/>"
        )

    def couplings(self):
        """Tendons, equalities, and the transmissions that actuators can have."""
        last, six = self.count - 1, f'gear="{self.numbers(-1, 1, 6)}"'
        targets = [f'joint="{name}" gear="{self.numbers(0.5, 2)}"' for name in self.scalars]
        targets += [f'joint="{name}" {six}' for name in self.balls + self.frees]
        targets += [f'site="s{last}" {six}']
        if len(self.scalars) < 2:
            return "", targets
        a, b = self.rng.choice(self.scalars, 2, replace=False)
        parts = ['range="-0.2 0.2"', 'stiffness="3" springlength="-0.1 0.1"', 'damping="0.2"']
        options = " ".join(map(self.maybe, [*parts, 'frictionloss="0.1"']))
        path = f'<joint joint="{a}" coef="0.7"/><joint joint="{b}" coef="-1.2"/>'
        tendon = f'<tendon><fixed name="t" {options}>{path}</fixed></tendon>'
        if self.ropes and last and self.rng.random() < 0.4:
            path = f'<site site="hook"/><site site="s0"/><site site="s{last}"/>'
            options = options.replace("-0.2 0.2", "0 0.8").replace("-0.1 0.1", "0.3 0.6")
            tendon = f'<tendon><spatial name="t" {options}>{path}</spatial></tendon>'
        equality = self.pick(
            [
                f'<joint joint1="{a}" joint2="{b}" polycoef="0.05 -1 0.3 0.2 0.1"',
                f'<joint joint1="{b}" polycoef="0.1 0 0 0 0"',
                '<tendon tendon1="t"',
            ]
        )
        equality = self.maybe(f"<equality>{equality} {self.softness()}/></equality>")
        return tendon + equality, [*targets, 'tendon="t" gear="1.5"']

    def sensors(self):
        def thing():
            kind, index = (
                self.pick(["site", "geom", "body", "xbody"]),
                self.rng.integers(self.count),
            )
            return kind, f"{kind.lstrip('x')[0]}{index}"

        def site():
            return f"s{self.rng.integers(self.count)}"

        found = [f'<{kind} site="{site()}"/>' for kind in SITE_SENSORS.split()]
        # Not on a free body, which gets nothing from its parent but the rounding of large forces.
        found += ['<force site="s1"/><torque site="s1"/>'] * (self.count > 1)
        for kind in FRAME_SENSORS.split():
            viewer = self.maybe('reftype="{}" refname="{}"'.format(*thing()))
            found.append('<{} objtype="{}" objname="{}" {}/>'.format(kind, *thing(), viewer))
        for kind in ("framelinacc", "frameangacc"):
            found.append('<{} objtype="{}" objname="{}"/>'.format(kind, *thing()))
        found += [f'<actuator{what} actuator="a0"/>' for what in ("pos", "vel", "frc")]
        found += ['<subtreecom body="b0"/><subtreelinvel body="b0"/>']
        found += [f'<gyro site="{site()}" cutoff="0.5"/>']
        for name in self.scalars[:1]:
            found += [f'<joint{what} joint="{name}"/>' for what in ("pos", "vel", "actuatorfrc")]
        for name in self.balls[:1]:
            found += [f'<ballquat joint="{name}"/><ballangvel joint="{name}"/>']
        return "".join(found)

    def xml(self, option="", flags=""):
        children = {index: [] for index in range(-1, self.count)}
        for index in range(self.count):
            children[index - 1 if index < 2 else self.rng.integers(-1, index)].append(index)
        trees = "".join(self.body(root, children, True) for root in children[-1])
        couplings, targets = self.couplings()
        chosen = self.rng.choice(targets, min(4, len(targets)), replace=False)
        tilt = self.pick(["0 0 1", "0.1 -0.2 1"])
        floor = f'<geom name="floor" type="plane" size="0 0 1" pos="0 0 -0.1" zaxis="{tilt}"/>'
        cone = f'cone="{self.pick(["pyramidal", "elliptic"])}" impratio="{self.pick([1, 10])}"'
        if "implicitfast" not in option:
            option += self.maybe(' density="500" viscosity="0.5" wind="0.3 0 -0.2"', 0.3)
        return f"""<mujoco><compiler angle="radian"/>
            <option tolerance="1e-12" {cone} fricmix="{self.pick(["max", "min", "geometric"])}"
                {option}><flag {flags}/></option>
            <worldbody><site name="hook" pos="0 0 0.5"/>
                {floor * self.floor}{trees}</worldbody>{couplings}
            <actuator>{"".join(self.actuator(*each) for each in enumerate(chosen))}</actuator>
            <sensor>{self.sensors()}</sensor></mujoco>"""


def random_env(seed, bodies, floor, option="", flags="", measured=()):
    """One step of MuJoCo to a control step. Commands go beyond the model's `ctrlrange`."""
    xml = Builder(seed, bodies, floor, ropes=not measured).xml(option, flags)
    model = Mjcf(xml, jitter=0.3, measured=measured)
    actions = [Action(name, -1, 1, safe=0.0) for name in model.controls]
    return Env(dynamics=model, actions=actions, rate=500, steps=10, reward=lambda s: 0)
