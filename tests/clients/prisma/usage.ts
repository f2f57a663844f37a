import assert from "node:assert/strict";
import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "./generated/client";
import { postPhoto } from "./photos";

const prisma = new PrismaClient({ adapter: new PrismaPg({}) });
const find = (id: bigint) => prisma.photo.findUniqueOrThrow({ where: { id } });

const data = Array.from({ length: 100 }, (_, n) => ({ caption: `${n}` }));
const many = await prisma.photo.createManyAndReturn({ data });
assert.equal(many.length, 100);
for (const photo of many) assert.deepEqual(await find(photo.id), photo);

const posted = await postPhoto(prisma, "Sunrise");
assert.equal((await find(BigInt(JSON.parse(posted).id))).caption, "Sunrise");
console.log(posted);
await prisma.$disconnect();
