import assert from "node:assert/strict";
import { eq, relations } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { bigint, pgTable } from "drizzle-orm/pg-core";
import { photos } from "./schema";

const likes = pgTable("likes", { photo: bigint({ mode: "bigint" }) });
const liked = relations(likes, ({ one }) => ({
  of: one(photos, { fields: [likes.photo], references: [photos.id] }),
}));
const db = drizzle("postgresql://", { schema: { photos, likes, liked } });

const [id, rounded] = [2592252466151482347n, 2592252466151482368n];
await db.insert(photos).values([id, id + 1n].map((id) => ({ id, caption: "Known" })));
await db.execute(`CREATE TABLE likes AS SELECT ${id} AS photo`);

const numbered = pgTable("photos", { id: bigint({ mode: "number" }).primaryKey() });
const [first, second] = await db.select().from(numbered);
assert.equal(first.id, second.id);
assert.deepEqual(await db.select().from(numbered).where(eq(numbered.id, first.id)), []);

const nested = await db.query.likes.findFirst({ with: { of: true } });
assert.equal(nested?.of?.id, rounded);
const [joined] = await db.select().from(likes).innerJoin(photos, eq(likes.photo, photos.id));
assert.equal(joined.photos.id, id);
await db.$client.end();
