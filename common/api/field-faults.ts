/** What is wrong with one field of a request. An error's `fields` lists these, so a form can show each beside its input. */
export interface FieldFault {
  /** Its path in the body or query, joined by dots. */
  name: string;
  /** Completes a sentence about the field, as in "must not be blank". */
  problem: string;
}
