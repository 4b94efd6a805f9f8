"""Circular pong. Importing this package registers its two Gymnasium ids."""

import gymnasium

for _name, _classic in (("CircularPong-v0", False), ("CircularPongClassic-v0", True)):
    gymnasium.register(
        _name,
        entry_point=f"{__name__}.single:CircularPong",
        vector_entry_point=f"{__name__}.vector:CircularPongVector",
        max_episode_steps=2000,
        reward_threshold=5900,
        kwargs={"classic": _classic},
    )
