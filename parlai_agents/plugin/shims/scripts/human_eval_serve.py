from parlai_agents.plugin._study_commands import HumanEvalServe

if __name__ == "__main__":
    HumanEvalServe.main()
