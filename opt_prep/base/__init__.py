"""Options, errors, arrays and the compiling of kernels, on which all else builds."""
