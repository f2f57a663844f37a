import { PrismaPg } from "@prisma/adapter-pg";
import { defineConfig } from "prisma/config";

// With an adapter here and engineType "client" in the schema, Prisma downloads no native engine.
export default defineConfig({
  schema: "schema",
  experimental: { adapter: true },
  engine: "js",
  adapter: async () => new PrismaPg({ connectionString: "postgresql://" }),
});
