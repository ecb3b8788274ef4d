// What a save would lose on recent pages.

/** Resolves to whether the save should go ahead. */
export const mayReplace = async (_draft) => true;
