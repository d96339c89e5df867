# The set-up of "Adversarial Approaches to Tackle Imbalanced Data in Machine Learning", with SMOTE added.
#   rayimb compare car.csv --target class --sampling-strategy acc=1184,good=1069,vgood=1115 \
#     --config notebooks/adversarial-imbalance.yaml
methods: [none, smote, cgan-paper]
classifiers: [tree]
split: 8:1:1
# The leak-free protocol, `honest`, runs too.
protocol: paper
# The network of the paper's section 3.2, with the defaults of its Table 3.
params:
  cgan-paper:
    conditioning: embedding
    epochs: 300
    batch_size: 500
    log_frequency: true
    embedding_dim: 128
    generator_dim: [256, 256]
    discriminator_dim: [256, 256]
    generator_lr: 2e-4
    generator_decay: 1e-6
    discriminator_lr: 2e-4
    discriminator_decay: 1e-6
    discriminator_steps: 1
