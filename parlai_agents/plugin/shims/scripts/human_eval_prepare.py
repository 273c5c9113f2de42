from parlai_agents.plugin._study_commands import HumanEvalPrepare

if __name__ == "__main__":
    HumanEvalPrepare.main()
