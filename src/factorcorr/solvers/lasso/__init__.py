"""Least squares with a separate threshold on each side of zero, for each coefficient.

The solver works in units where the response and every column have length one, and minimises

    ½‖y − A b‖² + Σⱼ upperⱼ·max(bⱼ, 0) + lowerⱼ·max(−bⱼ, 0).

Throughout, the *pull* on the coefficients is Aᵀ(y − A b), minus the gradient of the loss.
"""
