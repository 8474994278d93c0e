"""The Keras generator, discriminators and critic, and their parts."""
