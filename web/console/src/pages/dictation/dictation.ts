/** The client's side of a dictation. docs/dictation.md has the rules for patches and edits. */

import { onMounted, onScopeDispose, reactive, type Ref } from "vue";
import { describe, ownToken } from "@/lib/api";
import { kept } from "@/lib/kept";
import t from "./messages";
import { type Microphone, openMicrophone } from "./microphone";

type Told =
  | { type: "stream.started" | "dictation.completed" }
  | { type: "asr.partial" | "asr.final"; text: string }
  | {
      type: "rewrite.patch";
      revision: number;
      edits: number;
      range: { start: number; end: number };
      text: string;
    }
  | { type: "dictation.warning"; code: string }
  | { type: "error"; error: { message: string } };

export interface Options {
  language?: string;
  purpose?: string;
  vocabulary: string[];
}

export function useDictation(box: Readonly<Ref<HTMLTextAreaElement | null>>) {
  const now = reactive({
    state: "idle" as keyof typeof t.states,
    text: kept("dictation", ""),
    partial: "",
    heard: [] as string[],
    warnings: new Set<string>(),
    error: "",
    level: 0,
  });
  let socket: WebSocket | undefined;
  let microphone: Microphone | undefined;
  let [revision, edits, composing, left] = [0, 0, false, false];

  function send(frame: object) {
    if (socket?.readyState !== WebSocket.OPEN || now.state === "finishing") return;
    socket.send(frame instanceof ArrayBuffer ? frame : JSON.stringify(frame));
  }

  function edited() {
    now.text = box.value?.value ?? "";
    edits += 1;
    send({ type: "edit", revision, text: now.text });
  }

  /** A patch would break an input method's word, so it is dropped, and the edit asks for it again. */
  function compose(isComposing: boolean) {
    composing = isComposing;
    if (!composing) edited();
  }

  function hear(told: Told) {
    if (told.type === "stream.started" && now.state === "starting") now.state = "listening";
    else if (told.type === "asr.partial") now.partial = told.text;
    else if (told.type === "asr.final") {
      now.partial = "";
      if (told.text) now.heard.push(told.text);
    } else if (told.type === "rewrite.patch" && told.edits === edits && !composing && box.value) {
      box.value.setRangeText(told.text, told.range.start, told.range.end);
      [now.text, revision] = [box.value.value, told.revision];
    } else if (told.type === "dictation.warning" && told.code !== "CONTEXT_CONFLICT") {
      now.warnings.add(told.code);
    } else if (told.type === "dictation.completed") end();
    else if (told.type === "error") end(told.error.message);
  }

  async function start(options: Options) {
    Object.assign(now, { state: "starting", error: "", warnings: new Set() });
    try {
      microphone = await openMicrophone();
    } catch (error) {
      return end(describe(error));
    }
    if (left) return end();
    const { sampleRate, listen } = microphone;
    socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/speech/dictate`);
    socket.onmessage = ({ data }) => hear(JSON.parse(data));
    socket.onclose = () => end(t.lost);
    socket.onopen = () => {
      send({ type: "auth", token: ownToken });
      send({ type: "start", sampleRate, ...options });
      revision = edits = 0;
      if (now.text) edited(); // The service's text starts empty.
      listen(({ pcm, peak }) => {
        now.level = peak;
        send(pcm);
      }, stop);
    };
  }

  function stop() {
    send({ type: "finish" });
    now.state = "finishing";
    microphone?.close();
  }

  function end(error = "") {
    if (socket) socket.onclose = socket.onmessage = null;
    socket?.close();
    microphone?.close();
    socket = microphone = undefined;
    Object.assign(now, { state: "idle", partial: "", level: 0, error });
  }

  function clear() {
    if (box.value) box.value.value = "";
    now.heard = [];
    edited();
  }

  onMounted(() => box.value && (box.value.value = now.text));
  onScopeDispose(() => {
    left = true;
    end();
  });
  return { now, start, stop, edited, compose, clear };
}
