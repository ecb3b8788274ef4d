// The picture and the source of a tried page.

export function wirePicker() {}
