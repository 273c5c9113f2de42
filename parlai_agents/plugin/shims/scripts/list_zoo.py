from parlai_agents.plugin._zoo_commands import ListZoo

if __name__ == "__main__":
    ListZoo.main()
