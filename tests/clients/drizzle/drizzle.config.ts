export default {
  dialect: "postgresql",
  schema: "./schema.ts",
  dbCredentials: { url: "postgresql://" },
};
