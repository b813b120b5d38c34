// On the audio thread: posts the microphone as 16-bit PCM, with the peak of each piece.
const SAMPLES = 2048;

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    #pcm = new DataView(new ArrayBuffer(2 * SAMPLES));
    #filled = 0;
    #peak = 0;

    process([[samples = []]]) {
      for (const sample of samples) {
        this.#pcm.setInt16(2 * this.#filled, 32767 * Math.max(-1, Math.min(1, sample)), true);
        this.#peak = Math.max(this.#peak, Math.abs(sample));
        if (++this.#filled === SAMPLES) {
          this.port.postMessage({ pcm: this.#pcm.buffer, peak: this.#peak });
          this.#filled = this.#peak = 0;
        }
      }
      return true;
    }
  },
);
