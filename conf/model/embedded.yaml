# A 135M-parameter model that runs on any CPU: good for trying a spec, not for a score.
name: local:HuggingFaceTB/SmolLM2-135M-Instruct
