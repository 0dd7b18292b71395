podNodeSelectorPluginConfig:
  clusterDefaultNodeSelector: pool=general
