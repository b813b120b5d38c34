/** A model's Markdown, as elements that are made one by one. No HTML is ever parsed. */

import MarkdownIt, { type Token } from "markdown-it";
import { h, type VNodeChild } from "vue";
import "./markdown.css";

const parser = new MarkdownIt({ html: false, breaks: true });

/** For an address from a model or a tool. Any but an absolute web or mail address gets none. */
export function linkTo(href?: string | null) {
  if (!href || !/^(https?:\/\/|mailto:)/i.test(href)) return undefined;
  return { href, title: href, target: "_blank", rel: "noopener noreferrer" };
}

function link(href: unknown, children: VNodeChild[]): VNodeChild {
  const attributes = linkTo(String(href));
  return attributes ? h("a", attributes, children) : children;
}

function leaf(token: Token): VNodeChild {
  switch (token.type) {
    case "inline":
      return nodesOf(token.children ?? []);
    case "image": // Loading it would tell its server whatever the model put in its address.
      return link(token.attrGet("src"), [token.content || String(token.attrGet("src"))]);
    case "code_inline":
      return h("code", token.content);
    case "fence":
    case "code_block":
      return h("pre", h("code", token.content));
    case "softbreak":
    case "hardbreak":
      return h("br");
    case "hr":
      return h("hr");
    default:
      return token.content;
  }
}

function branch(token: Token, children: VNodeChild[]): VNodeChild {
  if (token.hidden) return children;
  if (token.tag === "a") return link(token.attrGet("href"), children);
  if (token.tag === "table") return h("div", { class: "wide", tabindex: 0 }, h("table", children));
  if (token.type === "heading_open") return h("h2", { class: token.tag }, children);
  const textAlign = String(token.attrGet("style")).split(":")[1];
  return h(
    token.tag,
    { start: token.attrGet("start"), style: textAlign && { textAlign } },
    children,
  );
}

function nodesOf(tokens: Token[]): VNodeChild[] {
  const open: [Token, VNodeChild[]][] = [];
  let nodes: VNodeChild[] = [];
  for (const token of tokens) {
    const closed = token.nesting < 0 && open.pop();
    if (closed) {
      closed[1].push(branch(closed[0], nodes));
      nodes = closed[1];
    } else if (token.nesting > 0) {
      open.push([token, nodes]);
      nodes = [];
    } else nodes.push(leaf(token));
  }
  return nodes;
}

export default function UiMarkdown({ text }: { text: string }) {
  return h("div", { class: "markdown" }, nodesOf(parser.parse(text, {})));
}
UiMarkdown.props = ["text"];
