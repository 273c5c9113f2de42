from parlai_agents.plugin._study_commands import HumanEvalReport

if __name__ == "__main__":
    HumanEvalReport.main()
