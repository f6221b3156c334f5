"""The circuit model's training speed in the water maze, on the compiled simulator and on `nengo.Simulator`."""

from nengo_rl.benchmarks.speed.agents import measure_training

STEP_DURATION = 0.05  # Seconds

if __name__ == "__main__":
    for backend, step_count in (("jax", 1000), ("nengo", 30)):
        rate = measure_training(
            step_count, "nengo_rl/WaterMaze-v0", model="circuit", backend=backend, step_duration=STEP_DURATION
        )
        print(f"| {backend} | {rate:,.1f} steps/s | {rate * STEP_DURATION:.2f} times real time |", flush=True)
