"""The bundled demo: a generated 5×5 grid and a simulated loop recording of scenario S5."""
