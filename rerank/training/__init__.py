"""Training: recipes, data sets, distillation and adaptation."""
