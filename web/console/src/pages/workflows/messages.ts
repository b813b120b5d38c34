import { defineMessages } from "@/lib/i18n";

export default defineMessages(
  {
    title: "Workflows",
    text: "Start one, or open a run to follow its graph.",
    workflow: "Workflow",
    start: "Start",
    input: "Input",
    none: "It has not run yet",
    noWorkflows: "No workflow is open to you",
    nodes: "Nodes",
    details: "Run details",
    fit: "Fit the graph",
    next: (names: string) => `Leads to ${names}`,
    times: (count: string) => `${count} times`,
    tooLarge: "This graph is too large to draw. The list has every node.",
  },
  {
    title: "工作流",
    text: "启动工作流，或打开一次运行查看其流程图。",
    workflow: "工作流",
    start: "启动",
    input: "输入",
    none: "尚未运行过",
    noWorkflows: "没有你可用的工作流",
    nodes: "节点",
    details: "运行详情",
    fit: "适应窗口",
    next: (names) => `下一步：${names}`,
    times: (count) => `${count} 次`,
    tooLarge: "流程图过大，无法绘制。列表中包含全部节点。",
  },
);
