# Each row's library and its settings. `system` names a module in systems/. A row that is
# far from winning has one seed; --seeds and --seconds give it more.
pong:
  all: {env: CircularPong-v0, stop_return: 5900, seconds: 30, seeds: 1}
  # The peers all get the batched env, two ReLU layers of 64, and the number of envs below, at which
  # they learn best. Each also has a row named -wide, with as many envs as Rondel uses.
  peers: {envs: 128, reward_scale: 0.01}
  rows:
    rondel-a3c: {system: ours, algorithm: a3c, seconds: 60, seeds: 10}
    rondel-a3c-speed: &speed {system: ours, algorithm: a3c, stop_return: null, seconds: 20, seeds: 3}
    rondel-a3c-autograd-speed: {<<: *speed, fast_path: false, seeds: 1}
    rondel-dqn: {system: ours, algorithm: dqn, seconds: 120, seeds: 3}
    rondel-dqn-speed: {<<: *speed, algorithm: dqn, replay_ratio: 2, seeds: 1}  # the peers' ratio
    sb3-a2c:
      system: sb3
      algorithm: A2C
      seconds: 60
      seeds: 10
      wide: {seconds: 30, seeds: 3}
      hidden: [64, 64]
      settings:
        n_steps: 16
        gamma: 0.95
        gae_lambda: 0.9
        learning_rate: 3e-3
        ent_coef: 0.003
        vf_coef: 0.25
        normalize_advantage: true
        use_rms_prop: false
    sb3-dqn:
      system: sb3
      algorithm: DQN
      seconds: 40
      seeds: 3
      wide: {seeds: 1}
      hidden: [64, 64]
      exploration_steps: 500000
      replay_ratio: 2
      settings:
        n_steps: 8
        learning_rate: 2e-3
        train_freq: 2
        target_update_interval: 25600
        learning_starts: 10000
    rllib-ppo:
      system: rllib
      algorithm: PPO
      seconds: 60
      seeds: 3
      wide: {seconds: 30, seeds: 1}
      model: &mlp {fcnet_hiddens: [64, 64], fcnet_activation: relu}
      settings:
        train_batch_size_per_learner: 8192
        minibatch_size: 1024
        num_epochs: 3
        gamma: 0.97
        lambda_: 0.9
        lr: 2e-3
        entropy_coeff: 0.003
    rllib-impala:
      system: rllib
      algorithm: IMPALA
      model: *mlp
      settings: &vtrace
        num_learners: 0
        rollout_fragment_length: 16
        train_batch_size_per_learner: 2048
        gamma: 0.95
        lr: 3e-3
        entropy_coeff: 0.003
        vf_loss_coeff: 0.25
    rllib-appo: {system: rllib, algorithm: APPO, model: *mlp, settings: *vtrace}
    rllib-dqn:
      system: rllib
      algorithm: DQN
      model: {<<: *mlp, head_fcnet_hiddens: []}
      replay_ratio: 2
      settings:
        rollout_fragment_length: 2
        # Uniform, as the others' are. With an n_step above 1, this buffer can sample for ever.
        replay_buffer_config: {type: EpisodeReplayBuffer, capacity: 200000}
        lr: 2e-3
        target_network_update_freq: 25600
        epsilon: [[0, 1.0], [500000, 0.05]]

# A plain Python env. The peers have the settings that their authors publish for it: those of RL
# Baselines3 Zoo, and of RLlib's tuned examples.
cartpole:
  all: {env: CartPole-v1, stop_return: 475, seconds: 20, seeds: 1}
  rows:
    rondel-ppo: {system: ours, algorithm: ppo, native: false, seeds: 5}
    sb3-a2c: {system: sb3, algorithm: A2C, envs: 8, seeds: 5, settings: {ent_coef: 0.0}}
    sb3-dqn:
      system: sb3
      algorithm: DQN
      envs: 1
      hidden: [256, 256]
      exploration_steps: 8000
      settings:
        learning_rate: 2.3e-3
        batch_size: 64
        buffer_size: 100000
        learning_starts: 1000
        target_update_interval: 10
        train_freq: 256
        gradient_steps: 128
        exploration_final_eps: 0.04
    rllib-ppo:
      system: rllib
      algorithm: PPO
      envs: 2
      model: {fcnet_hiddens: [32], fcnet_activation: linear, vf_share_layers: true}
      settings: {lr: 3e-4, num_epochs: 6, vf_loss_coeff: 0.01}
    rllib-impala:
      system: rllib
      algorithm: IMPALA
      envs: 2
      model: {vf_share_layers: true}
      settings:
        num_learners: 0
        train_batch_size_per_learner: 500
        lr: 5e-4
        vf_loss_coeff: 0.05
        entropy_coeff: 0.0
    rllib-appo:
      system: rllib
      algorithm: APPO
      envs: 2
      model: {fcnet_hiddens: [32]}
      settings:
        num_learners: 0
        train_batch_size_per_learner: 1000
        minibatch_size: 250
        num_epochs: 2
        lr: 7.5e-4
        vf_loss_coeff: 0.05
    rllib-dqn:
      system: rllib
      algorithm: DQN
      envs: 1
      runners: 0
      model: {fcnet_hiddens: [256], head_fcnet_hiddens: [256]}
      settings: {lr: 5e-4, train_batch_size_per_learner: 32, epsilon: [[0, 1.0], [10000, 0.02]]}
