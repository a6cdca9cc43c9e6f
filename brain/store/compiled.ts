/** Large queries that run often. They are built once, with named blanks for the values that change. */
import {
  type BinaryOperationNode,
  type KyselyPlugin,
  OperationNodeTransformer,
  PrimitiveValueListNode,
  type RawBuilder,
  sql,
  ValueListNode,
  ValueNode,
} from "kysely";
import type { Db } from "./store.ts";

interface Blanks {
  now: number;
  taskId: string;
}

const TYPES = { now: "bigint", taskId: "text" };

class Blank {
  constructor(readonly name: keyof Blanks) {}
}

/** PostgreSQL's planner can't look into a subquery. So no value seems to deserve a plan of its own, and one plan is kept. */
export const blank = <Name extends keyof Blanks>(name: Name) =>
  sql<Blanks[Name]>`(select cast(${new Blank(name)} as ${sql.raw(TYPES[name])}))`;

/** Both databases plan a statement again at every run if its parameters may decide which index fits. */
class ConstantsAsText extends OperationNodeTransformer {
  protected override transformValue(node: ValueNode): ValueNode {
    return node.value instanceof Blank ? node : ValueNode.createImmediate(node.value);
  }

  protected override transformBinaryOperation(node: BinaryOperationNode): BinaryOperationNode {
    const { rightOperand: list } = node;
    const rightOperand = PrimitiveValueListNode.is(list)
      ? ValueListNode.create(list.values.map(ValueNode.create))
      : list;
    return super.transformBinaryOperation({ ...node, rightOperand });
  }
}

const constantsAsText: KyselyPlugin = {
  transformQuery: ({ node }) => new ConstantsAsText().transformNode(node),
  transformResult: async ({ result }) => result,
};

/** Every value in the query but its blanks must be a constant of the code's, since it becomes part of the text. */
export function compileOnce<Row>(db: Db, query: RawBuilder<Row>) {
  const compiled = query.withPlugin(constantsAsText).compile(db);
  return async (values: Partial<Blanks>): Promise<Row[]> => {
    const parameters = compiled.parameters.map((value) => (value instanceof Blank ? values[value.name] : value));
    return (await db.executeQuery<Row>({ ...compiled, parameters })).rows;
  };
}
