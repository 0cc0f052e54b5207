"""A script that renders `poses.npz` as `frames.npy`, both in the working folder.

It prints why it failed. The exit status is 3 if the model is to blame, and not OpenGL.
"""

import sys
from typing import Any

import numpy as np

HEIGHT, WIDTH = 216, 246


def main() -> int:
    import mujoco

    given = np.load("poses.npz")
    source, poses = str(given["source"]), np.nan_to_num(given["qpos"])
    try:
        model = _load(source)
        if model.nq != poses.shape[-1]:
            raise ValueError("its joints have changed since the run.")
    except ValueError as error:
        print(*str(error).split())
        return 3
    model.vis.global_.offheight, model.vis.global_.offwidth = HEIGHT, WIDTH
    data, moving = mujoco.MjData(model), model.geom_bodyid > 0
    if (model.geom_group[moving] > 2).all():  # it has only collision shapes, which MuJoCo hides
        model.geom_group[moving] = 0

    def place(qpos: Any) -> Any:
        data.qpos[:] = qpos
        mujoco.mj_fwdPosition(model, data)
        return data.geom_xpos[moving].copy()

    frames = np.empty((*poses.shape[:2], HEIGHT, WIDTH, 3), np.uint8)
    with mujoco.Renderer(model, HEIGHT, WIDTH) as renderer:
        # A camera that is fixed to the robot does not show it.
        outside = np.flatnonzero((model.cam_bodyid == 0) | (model.cam_mode > 0))
        camera: Any = int(outside[0]) if len(outside) else mujoco.MjvCamera()
        centres = np.array([place(qpos) for qpos in poses.reshape(-1, model.nq)])
        aimed = None
        if not len(outside):
            mujoco.mjv_defaultFreeCamera(model, camera)
            if centres.size:
                aimed = _aim(camera, centres, model.geom_rbound[moving], model)
        for frame, index in enumerate(np.ndindex(poses.shape[:2])):
            place(poses[index])
            if aimed is not None:
                camera.lookat[:] = aimed[frame]
            renderer.update_scene(data, camera)
            for slow in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
                renderer.scene.flags[slow] = False
            frames[index] = renderer.render()
    np.save("frames.npy", frames)
    return 0


def _load(source: str) -> Any:
    """The model of an MJCF text or file.

    It gets a white sky if it has none, and tiles on a plain floor, against which motion shows.
    """
    import mujoco

    text, sky = source.lstrip().startswith("<"), mujoco.mjtTexture.mjTEXTURE_SKYBOX
    spec = mujoco.MjSpec.from_string(source) if text else mujoco.MjSpec.from_file(source)
    if all(texture.type != sky for texture in spec.textures):
        flat, white = mujoco.mjtBuiltin.mjBUILTIN_FLAT, [1, 1, 1]
        spec.add_texture(type=sky, builtin=flat, rgb1=white, rgb2=white, width=8, height=48)
    if floors := [
        g for g in spec.geoms if g.type == mujoco.mjtGeom.mjGEOM_PLANE and not g.material
    ]:
        name, kind = "sim2real tiles", mujoco.mjtTexture.mjTEXTURE_2D
        look = {"builtin": mujoco.mjtBuiltin.mjBUILTIN_CHECKER, "rgb1": [0.85] * 3, "rgb2": [1] * 3}
        spec.add_texture(name=name, type=kind, width=64, height=64, **look)
        material = spec.add_material(name=name, texuniform=True, texrepeat=[2, 2])
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        for floor in floors:
            floor.material = name
    return spec.compile()


def _aim(camera: Any, centres: Any, radii: Any, model: Any) -> Any:
    """Set a free camera so that the geoms at `centres`, (poses, geoms, 3), stay in view.

    Returns the (poses, 3) points to look at. They follow a robot that travels beyond its own size.
    """
    track = centres.mean(axis=1, keepdims=True) * [1, 1, 0]
    travels = np.ptp(track, axis=0).max() > 2 * np.ptp(centres - track, axis=(0, 1)).max() > 0
    centres = centres - track * travels
    low, high = (centres - radii[:, None]).min((0, 1)), (centres + radii[:, None]).max((0, 1))
    camera.lookat[:], camera.elevation = (low + high) / 2, -12
    reach = (np.linalg.norm(centres - camera.lookat, axis=-1) + radii).max()
    camera.distance = reach / np.sin(np.radians(model.vis.global_.fovy) / 2)
    return camera.lookat + track[:, 0] * travels


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception as error:
        print(type(error).__name__, *str(error).split())
        sys.exit(1)
