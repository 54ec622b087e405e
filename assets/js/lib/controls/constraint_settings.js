// The settings that hold a constraint.

export const KINDS = /** @type {const} */ (["json_schema", "regex", "choices", "grammar"]);

/**
 * The constraint among some settings, which is empty if they have none.
 * @param {Api.SettingValues} settings
 * @returns {Constraint}
 */
export const constraintOf = (settings) =>
  Object.fromEntries(KINDS.filter((kind) => settings[kind] != null).map((kind) => [kind, settings[kind]]));

/** The changes to settings that remove any constraint. */
export const NO_CONSTRAINT = Object.fromEntries(KINDS.map((kind) => [kind, null]));
