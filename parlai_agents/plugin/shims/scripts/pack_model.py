from parlai_agents.plugin._zoo_commands import PackModel

if __name__ == "__main__":
    PackModel.main()
