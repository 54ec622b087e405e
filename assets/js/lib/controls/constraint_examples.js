// Constraints to try, each with a prompt that suits it.

/** @type {ConstraintExample[]} */
export const EXAMPLES = [
  {
    title: "A person, as JSON",
    prompt: "Maria is 34 years old. Here are Maria's name and age as JSON:\n",
    constraint: {
      json_schema: `{
  "type": "object",
  "properties": {
    "name": {"type": "string", "maxLength": 30},
    "age": {"type": "integer"}
  },
  "required": ["name", "age"],
  "additionalProperties": false
}`,
    },
  },
  {
    title: "A date",
    prompt: "People first landed on the Moon on",
    constraint: { regex: " \\d{4}-\\d{2}-\\d{2}" },
  },
  {
    title: "Three cities",
    prompt: "The largest city in the United States is",
    constraint: { choices: [" New Haven", " New Delhi", " Chicago"] },
  },
  {
    title: "A sum",
    prompt: "Twelve can be written as a sum: 12 =",
    constraint: { grammar: 'start: term (" +" term){1,3} "."\nterm: " " /[1-9][0-9]?/' },
  },
];
