import { shallowRef } from "vue";

export interface Question {
  title: string;
  text: string;
  /** The words on the button that goes ahead. */
  action: string;
}

export const asking = shallowRef<Question & { answer: (agreed: boolean) => void }>();

/** Asks before something that cannot be undone. */
export async function confirm(question: Question): Promise<boolean> {
  const agreed = await new Promise<boolean>((answer) => (asking.value = { ...question, answer }));
  asking.value = undefined;
  return agreed;
}
