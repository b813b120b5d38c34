import capture from "./capture.js?url";
import t from "./messages";

export interface Piece {
  pcm: ArrayBuffer;
  peak: number;
}

export interface Microphone {
  sampleRate: number;
  /** What was said before this call is kept for it. */
  listen: (hear: (piece: Piece) => void, onUnplugged: () => void) => void;
  close: () => void;
}

const HIGHEST_RATE = 48_000;

export async function openMicrophone(): Promise<Microphone> {
  if (!isSecureContext) throw new Error(t.needsHttps);
  const stream = await navigator.mediaDevices
    .getUserMedia({ audio: true })
    .catch((error: Error) => {
      throw new Error(error.name === "NotAllowedError" ? t.refused : t.noMicrophone);
    });
  // At the device's own rate where the service takes it, since not every browser resamples.
  let context = new AudioContext();
  if (context.sampleRate > HIGHEST_RATE) {
    void context.close();
    context = new AudioContext({ sampleRate: HIGHEST_RATE });
  }

  function close() {
    for (const track of stream.getTracks()) track.stop();
    if (context.state !== "closed") context.close().catch(() => undefined);
  }

  try {
    await context.audioWorklet.addModule(capture);
    const node = new AudioWorkletNode(context, "capture", {
      channelCount: 1,
      channelCountMode: "explicit",
    });
    context.createMediaStreamSource(stream).connect(node).connect(context.destination);
    const listen: Microphone["listen"] = (hear, onUnplugged) => {
      node.port.onmessage = ({ data }) => hear(data);
      for (const track of stream.getTracks()) track.onended = onUnplugged;
    };
    return { sampleRate: context.sampleRate, listen, close };
  } catch (error) {
    close();
    throw error;
  }
}
