import { isOutage } from "./errors.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;

/** Spaces attempts further and further apart, until an outage has lasted too long. */
export class Outage {
  #pause = FIRST_PAUSE_MS;
  #giveUpAt?: number;

  constructor(
    private readonly seconds: number,
    private readonly signal?: AbortSignal,
  ) {}

  /** Backstay has answered, so the next failure starts another outage. */
  end(): void {
    this.#giveUpAt = undefined;
  }

  noteProgress(): void {
    this.#pause = FIRST_PAUSE_MS;
  }

  /** Throws the error if another attempt is of no use. */
  async waitOut(error: unknown): Promise<void> {
    this.signal?.throwIfAborted();
    this.#giveUpAt ??= performance.now() + 1000 * this.seconds;
    if (!isOutage(error) || performance.now() >= this.#giveUpAt) throw error;
    await new Promise((resolve) => setTimeout(resolve, this.#pause * (1 - Math.random() / 2)));
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE_MS);
  }
}
