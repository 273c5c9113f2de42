from parlai_agents.plugin._zoo_commands import ServeChat

if __name__ == "__main__":
    ServeChat.main()
