# A short horizon finds the ball quickly, but would settle for a burst of hits that loses the
# game. So the horizon grows as the run goes on.
a3c:
  envs: 512
  stagger: 200
  gamma: 0.999
  anneal_updates: 2000
  greedy_share: 0.75
  gae_lambda: 0.9
  lr: 8e-3
  lr_decay_updates: 150
  lr_floor: 0.01
  value_weight: 2
  entropy_weight: 0.001
  advantage_floor: 0

dqn:
  envs: 512
  stagger: 200
  n_step: 32
  replay_ratio: 1
  replay_size: 200000
  gamma: 0.998
  gamma_start: 0.97
  anneal_updates: 2000
  lr: 5e-3
  lr_decay_updates: 700
  beta1: 0.8
  epsilon_end: 0.05
  epsilon_spread: 3
  epsilon_hold: 6
  epsilon_steps: 1000000
