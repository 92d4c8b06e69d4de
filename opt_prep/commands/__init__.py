"""The commands, each as a function and with its flags."""
