# The public tasks. Rondel has two workers and no tuned settings. `targets` holds the return that
# each learner's last policy should reach after `steps`. `race` is the return at which times from
# launch are compared; there, each peer has its stock settings and its published tuned ones.
halfcheetah:
  env: HalfCheetah-v5
  steps: 1000000
  targets: {ppo: 5000, a3c: 1830}
  bare: true
  race: 3000
  peer_seconds: 80
  zoo:  # RL Baselines3 Zoo's, for HalfCheetah-v4
    n_steps: 512
    batch_size: 64
    n_epochs: 20
    gamma: 0.98
    gae_lambda: 0.92
    learning_rate: 2.0633e-5
    clip_range: 0.1
    ent_coef: 0.000401762
    vf_coef: 0.58096
    max_grad_norm: 0.8
  rllib:  # RLlib's tuned example
    train_batch_size_per_learner: 65536
    minibatch_size: 4096
    num_epochs: 32
    lambda_: 0.95
    lr: 3e-4
    kl_coeff: 1.0
    clip_param: 0.2
    vf_loss_coeff: 0.5
    grad_clip: 0.5
hopper:
  env: Hopper-v5
  steps: 1000000
  targets: {ppo: 2600, a3c: 1250}
  bare: true
  race: 2000
  peer_seconds: 80
  zoo:
    n_steps: 512
    batch_size: 32
    n_epochs: 5
    gamma: 0.999
    gae_lambda: 0.99
    learning_rate: 9.80828e-5
    clip_range: 0.2
    ent_coef: 0.00229519
    vf_coef: 0.835671
    max_grad_norm: 0.7
  rllib:
    train_batch_size_per_learner: 160000
    minibatch_size: 32768
    num_epochs: 20
    gamma: 0.995
    lr: 1e-4
    kl_coeff: 1.0
walker: {env: Walker2d-v5, steps: 1000000, targets: {ppo: 3500, a3c: 1090}, bare: true}
bipedal: {env: BipedalWalker-v3, steps: 1000000, targets: {ppo: 280}}
reacher: {env: Reacher-v5, steps: 1000000, targets: {ppo: -3.75}, games: 100}
pendulum: {env: Pendulum-v1, steps: 200000, targets: {ppo: -180}, games: 100}
lunarlander: {env: LunarLander-v3, steps: 400000, targets: {ppo: 230, dqn: 200}, games: 50}
acrobot: {env: Acrobot-v1, steps: 100000, targets: {ppo: -90, dqn: -95}, games: 100}
cartpole: {env: CartPole-v1, steps: 100000, targets: {ppo: 495, dqn: 475}, games: 100}
taxi: {env: Taxi-v3, steps: 150000, targets: {ppo: 7.5, dqn: 7.5}, games: 500}

# Tasks with masks or memory race against sb3-contrib. MiniGrid and POPGym need their packages.
packing:
  env: rondel.scripts.benchmarks.envs:Packing()
  steps: 400000
  targets: {ppo: 29.3, a3c: 29.3, dqn: 29.3}
  games: 500
  curve_games: 100
  race: 29.3  # the peer's last return
  peer_seconds: 60
  contrib: {algorithm: MaskablePPO, envs: 8, settings: {n_steps: 256}}
blindpole:
  env: rondel.scripts.benchmarks.envs:without_velocities()
  env_kwargs: {name: CartPole-v1}
  settings: {memory: gru, stop_return: 495}
  steps: 300000
  targets: {ppo: 495}
  games: 100
  curve_games: 20
  race: 495
  peer_seconds: 60
  contrib:  # RL Baselines3 Zoo's settings, but for their decay, with an LSTM as wide as our GRU
    algorithm: RecurrentPPO
    envs: 8
    settings:
      n_steps: 32
      batch_size: 256
      gae_lambda: 0.8
      gamma: 0.98
      n_epochs: 20
      learning_rate: 1e-3
      policy_kwargs: &lstm {lstm_hidden_size: 64}
blindpendulum:
  env: rondel.scripts.benchmarks.envs:without_velocities()
  env_kwargs: {name: Pendulum-v1}
  settings: {memory: gru, stop_return: -220}
  steps: 300000
  targets: {ppo: -220}
  games: 100
  curve_games: 20
  race: -220
  peer_seconds: 85
  contrib:
    algorithm: RecurrentPPO
    envs: 4
    settings:
      n_steps: 1024
      gamma: 0.9
      learning_rate: 1e-3
      use_sde: true
      sde_sample_freq: 4
      policy_kwargs: *lstm
repeat:
  env: popgym:popgym-RepeatPreviousEasy-v0
  settings: {memory: gru, stop_return: 0.95}
  steps: 1000000
  targets: {ppo: 0.95}
  games: 100
doorkey:
  env: minigrid:MiniGrid-DoorKey-5x5-v0
  settings: &no_mission
    stop_return: 0.9
    wrappers: [{"gymnasium.wrappers:FilterObservation": {filter_keys: [direction, image]}}]
  steps: 1000000
  targets: {ppo: 0.9}
  games: 100
keycorridor:
  env: minigrid:MiniGrid-KeyCorridorS3R1-v0
  settings: *no_mission
  steps: 1000000
  targets: {ppo: 0.9}
  games: 100
