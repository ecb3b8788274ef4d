// Offering the repair of broken fields.

export function wireRepair() {}
