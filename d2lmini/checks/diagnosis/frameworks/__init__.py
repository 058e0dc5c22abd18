"""Diagnosis of answers written for TensorFlow, Keras, MXNet, PyTorch and JAX."""
