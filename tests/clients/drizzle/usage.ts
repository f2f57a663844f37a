import assert from "node:assert/strict";
import { eq } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { postPhoto } from "./photos";
import { photos } from "./schema";

const db = drizzle("postgresql://");
const find = (id: bigint) => db.select().from(photos).where(eq(photos.id, id));

const captions = Array.from({ length: 100 }, (_, n) => ({ caption: `${n}` }));
const many = await db.insert(photos).values(captions).returning();
assert.equal(many.length, 100);
for (const photo of many) assert.deepEqual(await find(photo.id), [photo]);

const posted = await postPhoto(db, "Sunrise");
assert.equal((await find(BigInt(JSON.parse(posted).id)))[0].caption, "Sunrise");
console.log(posted);
await db.$client.end();
