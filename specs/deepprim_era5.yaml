# yaml-language-server: $schema=spec.schema.json
# DeepPrim at its paper's main setting: ERA5 at 5.625°, all 45 channels, 6 h ahead.
# For a model that is trained directly at another lead: --set task.lead=24h
wxspec: 1
description: DeepPrim on ERA5 at 5.625°
extends: [data/weatherbench1_5.625deg.yaml, models/deepprim.yaml, profiles/quick.yaml]

task: {history: 3, spacing: step, lead: 6h, predict: state}

train:
  loss: mse
  optimizer:
    name: adamw
    lr: 5e-4
    weight_decay: 1e-5
    groups:
      - {match: "integrate.*", lr: 1e-5}
      - {match: "integrate.*position.*", weight_decay: 0}
  schedule: {name: cosine, warmup: 20000, decay_steps: 90000, floor: 2e-5}
  batch: 8
  micro_batch: 1
  epochs: 50
  patience: 3

evaluate: {every: 12h}

profiles:
  quick:
    params:
      width: 32
      depth: [2, 0, 0]
      force_width: 16
      heads: 1
      patch: 4
      dropout: 0
      activation: gelu        # a kink lets rounding grow, and the number of ranks would then show in the scores
      advection: semi-lagrangian  # the grid may be fine, where centred differences grow over a rollout
      cycles: [day, half-day]
      local_time: true
      correct_times: last
      correct_scale: change
    task: {predict: state}
    train:
      steps: 400
      batch: 2
      optimizer: {lr: 2e-2, betas: [0.8, 0.9], weight_decay: 0.1}
      schedule: {warmup: 60}
